import base64
import json

import pytest
from e2b import SandboxException, TimeoutException
from e2b_code_interpreter import Sandbox


@pytest.fixture(scope="module")
def box():
    with Sandbox.create(timeout=3600, request_timeout=600) as created:
        yield created


def run(box, code, **options):
    execution = box.run_code(code, timeout=600, **options)
    assert execution.error is None
    return execution


def chart(box, code):
    (result,) = run(box, f"import matplotlib.pyplot as plt, pandas as pd\n{code}\nplt.show()").results
    assert base64.b64decode(result.png).startswith(b"\x89PNG")
    return result.chart


def test_a_csv_becomes_a_table_and_a_chart(box):
    box.files.write("rain.csv", "day,mm\n2026-03-01,2.5\n2026-03-02,\n2026-03-03,4\n")
    (table,) = run(box, "import pandas as pd; rain = pd.read_csv('rain.csv', parse_dates=['day']); rain").results
    assert table.data == {"day": [f"2026-03-0{day}T00:00:00" for day in "123"], "mm": [2.5, None, 4]}
    assert table.is_main_result and "<table" in table.html

    line = chart(box, "rain.plot(x='day', y='mm', ylabel='Rain [mm]'); plt.savefig('rain.png')")
    assert (line.type, line.x_scale, line.y_unit) == ("line", "datetime", "mm")
    assert line.elements[0].points == [("2026-03-01T00:00:00+00:00", 2.5), ("2026-03-03T00:00:00+00:00", 4)]


def test_each_kind_of_chart(box):
    figure = chart(
        box,
        """
figure, (pie, boxes, bars, dots, picture) = plt.subplots(1, 5)
figure.suptitle("All")
pie.pie([3, 1], labels=["most", "rest"])
boxes.boxplot([[1, 2, 3, 4, 50], [7, 7]], tick_labels=["wide", "flat"], orientation="horizontal", showmeans=True)
bars.barh(["a", "b"], [1, -2])
dots.scatter(["x", "y"], [10, 100], label="dots")
dots.axhline(50)
dots.set_yscale("log")
figure.colorbar(picture.imshow([[1, 2]]))
""",
    )
    assert (figure.type, figure.title) == ("superchart", "All")
    assert [each.type for each in figure.elements] == ["pie", "box_and_whisker", "bar", "scatter", "unknown"]
    pie, boxes, bars, dots, _ = figure.elements
    assert [(wedge.label, wedge.angle) for wedge in pie.elements] == [("most", 270), ("rest", 90)]
    assert [
        (b.label, b.min, b.first_quartile, b.median, b.third_quartile, b.max, b.outliers) for b in boxes.elements
    ] == [
        ("wide", 1, 2, 3, 4, 4, [50]),
        ("flat", 7, 7, 7, 7, 7, []),
    ]
    assert [(bar.label, bar.value) for bar in bars.elements] == [("a", 1), ("b", -2)]
    assert (dots.x_scale, dots.y_scale, dots.elements[0].points) == ("categorical", "log", [("x", 10), ("y", 100)])


def test_images_json_and_errors(box):
    saved, value = run(box, "from PIL import Image; Image.new('RGB', (2, 2)).save('dot.png'); {'a': [1]}").results
    assert base64.b64decode(saved.png).startswith(b"\x89PNG") and value.json == {"a": [1]}
    error = box.run_code("def f(): raise ValueError('é')\nf()", timeout=600).error
    assert (error.name, error.value) == ("ValueError", "é")
    assert "def f()" in error.traceback and "\x1b" not in error.traceback
    assert box.run_code(r"raise ValueError('\ud800')", timeout=600).error.name == "ValueError"


def test_a_cell_that_awaits_can_be_interrupted(box):
    run(box, "import asyncio; kept = 1")
    with pytest.raises(TimeoutException):
        box.run_code("await asyncio.sleep(1000)", timeout=1)
    assert run(box, "kept").text == "1"


def test_what_is_past_a_limit_is_said_to_be(box):
    flood = run(box, "for _ in range(1000): print('x' * 2**20)\n'the end'")
    assert sum(map(len, flood.logs.stdout)) == 16 << 20
    assert "past the limit of 16 MiB" in "".join(flood.logs.stderr) and flood.text == "the end"
    (table,) = run(box, "import pandas as pd; pd.DataFrame({'n': range(100_001)})").results
    assert table.data is None and "past the limit" in table.extra["application/vnd.paddock.omitted"]


def test_a_value_and_an_error_are_cut_just_past_their_limits(box):
    for extra, note in enumerate(["", "[paddock: 1 characters were dropped]"]):
        assert run(box, f"'x' * {(1 << 20) + extra}").text == "x" * (1 << 20) + note
        error = box.run_code(f"raise ValueError('x' * {(16 << 10) + extra})", timeout=600).error
        assert error.value == "x" * (8 << 10) + note + "x" * (8 << 10)


def test_results_and_charts_are_left_out_just_past_their_limits(box):
    large = run(box, "display({'text/html': 'x' * (32 << 20)}, raw=True)")
    assert not large.results and "past the limit of 32 MiB" in "".join(large.logs.stderr)
    (plot,) = run(box, "import matplotlib.pyplot as plt; plt.plot(range(100_001)); plt.show()").results
    assert plot.chart is None and "past the limit of 100000" in plot.extra["application/vnd.paddock.omitted"]


# The server's own table, in the guest, with contexts whose kernels never start: 32 real ones would take minutes.
FILL_CONTEXTS = """
from paddock_interpreter.server.contexts import Contexts
from paddock_interpreter.server.languages import find_language

contexts, language = Contexts(), find_language("python")
for _ in range(32):
    contexts._add(language, "/")
print("full")
contexts.default("python")
"""


def test_a_context_past_the_limit_is_refused(box):
    execution = box.run_code(FILL_CONTEXTS, timeout=600)
    assert "".join(execution.logs.stdout) == "full\n"
    assert "32 contexts, which is the limit" in execution.error.value


SHOUTING_KERNEL = """
from ipykernel.kernelapp import IPKernelApp
from ipykernel.kernelbase import Kernel

class Shout(Kernel):
    implementation = implementation_version = banner = "shout"

    async def do_execute(self, code, *_, **__):
        self.send_response(self.iopub_socket, "stream", {"name": "stdout", "text": code.upper()})
        return {"status": "ok", "execution_count": self.execution_count}

IPKernelApp.launch_instance(kernel_class=Shout)
"""


def test_an_installed_kernel_works_by_name(box):
    with pytest.raises(SandboxException, match="no kernel is installed for the language 'shouting'"):
        box.run_code("hello", language="shouting")
    for name, argv in {
        "shouting": ["python3", "-c", SHOUTING_KERNEL, "-f", "{connection_file}"],
        "broken": ["false"],
    }.items():
        spec = {"argv": argv, "language": name, "display_name": name}
        box.files.write(f".local/share/jupyter/kernels/{name}-1/kernel.json", json.dumps(spec))
    assert run(box, "hello", language="Shouting").logs.stdout == ["HELLO"]
    with pytest.raises(SandboxException, match="takes no env_vars"):
        box.run_code("hello", language="shouting", envs={"A": "b"})
    with pytest.raises(SandboxException, match="did not start: `false` exited with status 1"):
        box.create_code_context(language="broken")
    assert "broken" not in [context.language for context in box.list_code_contexts()]
