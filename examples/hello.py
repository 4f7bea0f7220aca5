"""Run a command in a sandbox. First: `pip install e2b`, and source the file that `paddock dev` names."""

from e2b import Sandbox

with Sandbox.create() as sandbox:
    sandbox.files.write("greeting.txt", "hello from a sandbox\n")
    print(sandbox.commands.run("cat greeting.txt").stdout, end="")
