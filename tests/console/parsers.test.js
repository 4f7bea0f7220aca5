import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { parsePatch } from "../../dataplane/console/web/static/js/sandbox/patch.js";
import { visible } from "../../dataplane/console/web/static/js/ui/text.js";

// Lines that look like a diff's own.
const lines = ["a", "b", "c", "", "-- a/x", "++ b/x", "@@ -1 +1 @@", "\\ No newline at end of file", " ", "cr\r"];

function seeded(seed) {
  const below = (limit) => (seed = seed * 48271 % 0x7fffffff) % limit;
  return (parts) => Array.from({ length: below(12) }, () => parts[below(parts.length)]).join("\n");
}

// FUZZ_SECONDS has each test go on for that long.
function roundsLeft(least) {
  const end = Date.now() + 1000 * Number(process.env.FUZZ_SECONDS ?? 0);
  return () => least-- > 0 || Date.now() < end;
}

test("the two sides of diff(1)'s output are the two files", (t) => {
  const directory = mkdtempSync(join(tmpdir(), "diff"));
  t.after(() => rmSync(directory, { recursive: true }));
  const random = seeded(1);
  for (const more = roundsLeft(150); more();) {
    const files = { before: random(lines), after: random(lines) };
    if (files.before === files.after) continue;
    for (const [name, content] of Object.entries(files)) writeFileSync(join(directory, name), content);
    const patch = spawnSync("diff", ["-U100", "before", "after"], { cwd: directory, encoding: "utf8" }).stdout;
    for (const [name, content] of Object.entries(files)) {
      const side = parsePatch(patch).rows.flatMap((row) => row[name] ?? []);
      assert.equal(side.map(({ text, unterminated }) => unterminated ? text : `${text}\n`).join(""), content, patch);
      assert.deepEqual(side.map(({ number }) => number), side.map((_, index) => index + 1), patch);
    }
  }
});

test("a broken diff gives rows that each show something", () => {
  const random = seeded(2);
  for (const more = roundsLeft(2000); more();) {
    const patch = random([...lines, "+", "-", "@@ -0,0 +99999999999999999999 @@", "@@"]);
    for (const row of parsePatch(patch).rows) assert.ok(row.hunk || row.before || row.after, patch);
  }
});

test("what would hide or reorder text is spelled out, and scripts and emoji are left alone", () => {
  assert.equal(visible("\0\x1b\x7f\x9b\r\u200b\u2028\u2066\u{e0041}"), "\\x00\\x1b\\x7f\\x9b\\r\\u{200b}\\u{2028}\\u{2066}\\u{e0041}");
  const ordinary = "a\tb\nשלום می\u200cروم 👩\u200d🌾";
  assert.equal(visible(ordinary), ordinary);
});
