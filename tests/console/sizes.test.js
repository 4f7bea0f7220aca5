// How much the pages show, at and just past each size. All replies but the metadata's are canned.
import assert from "node:assert/strict";
import { test } from "node:test";
import { api } from "./agent.js";
import { link, openPage, see, visit } from "./person.js";

const many = (length, make) => Array.from({ length }, (_, index) => make(index));
const time = "2030-01-01T00:00:00Z";

/** Runs in the browser, and puts one part of the console in the place of the page. */
async function mount([part, change]) {
  const load = (path) => import(new URL(path, document.querySelector("script[type=module]").src).href);
  const subject = { api: "/canned", paddock: "/canned", rest: "/canned", hasDisk: true, project: {}, sandbox: {}, href: () => "#" };
  const [query, { signal }] = [new URLSearchParams(), new AbortController()];
  const parts = {
    output: async () => (await load("sandbox/entry.js")).entry(subject, { type: "command.started", time: "2030-01-01T00:00:00Z", message: "run", output: true }, true),
    log: async () => (await load("pages/template.js")).templatePage(subject, { id: "t", query }, signal),
    change: async () => (await load("sandbox/change.js")).changeView(subject, change, signal),
    diff: async () => (await load("sandbox/diff.js")).diffTab(subject, signal).element,
    async files() {
      const tab = (await load("sandbox/files.js")).filesTab(subject);
      tab.visit(query, signal);
      return tab.element;
    },
  };
  document.querySelector("main").replaceChildren(...[await parts[part]()].flat());
}

test("display sizes", async (t) => {
  const page = await visit(t, "viewer");
  const main = page.getByRole("main");
  const count = async (selector) => {
    await main.locator(selector).first().waitFor();
    return main.locator(selector).count();
  };

  await t.test("3 pairs of metadata in the list, and 12 on a sandbox's page", async (t) => {
    const create = async (pairs) => {
      const { sandboxID } = await api("POST", "/sandboxes", { templateID: "base", metadata: Object.fromEntries(many(pairs, (index) => [`k${index}`, "v"])) });
      t.after(() => api("DELETE", `/sandboxes/${sandboxID}`));
      return main.getByRole("row", { name: sandboxID });
    };
    const [four, thirteen] = [await create(4), await create(13)];
    await see(four, "and 1 more");
    assert.equal(await four.locator(".chip").count(), 3);
    await link(thirteen, /./).click();
    await see(main.locator(".facts"), "and 1 more");
    assert.equal(await count(".facts .chip"), 12);
  });

  await t.test("the last 1,000 grants, and the last 300 requests", async () => {
    await page.route(/\/approvals\?(kind=egress|limit)/, (route) => {
      const query = new URL(route.request().url()).searchParams;
      const status = query.get("status") ?? "rejected";
      const all = many(status === "approved" ? 1001 : 301, (index) => ({
        approvalID: `a${index}`, kind: "egress", status, host: `h${index}.example.com`, sandboxID: "s", createdAt: time, until: "2999-01-01T00:00:00Z",
      }));
      return route.fulfill({ json: all.slice(0, Number(query.get("limit"))) });
    });
    await openPage(page, "Approvals");
    await see(main, / of 1,000$/);
    await see(main, / of 300$/);
  });

  let replies = {};
  await page.route("**/canned/**", (route) => {
    const { pathname, searchParams } = new URL(route.request().url());
    const reply = replies[searchParams.has("text") ? "text" : pathname.split("/").at(-1)];
    return route.fulfill({ body: typeof reply === "string" ? reply : JSON.stringify(reply) });
  });
  const show = (part, canned, change) => {
    replies = { ...replies, ...canned };
    return page.evaluate(mount, [part, change]);
  };

  for (const extra of [0, 1]) {
    const past = extra > 0;
    const sized = (name, check) => t.test(`${past ? "past" : "at"} ${name}`, check);
    const assertPaged = async (selector, size) => {
      assert.equal(await count(selector), size);
      assert.equal(await main.getByText(`1–${size} of ${size + 1}`).count(), extra);
    };

    await sized("65,536 characters of output", async () => {
      const kept = "1234567\n".repeat(65_536 / 8);
      await show("output", { output: { text: "x".repeat(extra) + kept, size: 65_536 + extra } });
      assert.equal(await main.locator(".output").textContent(), kept);
      assert.equal(await link(main, /^Download all/).count(), extra);
    });

    await sized("200 lines of a log, and 2,000 characters of one", async () => {
      await show("log", {
        t: { names: ["t"], builds: [{ buildID: "b", status: "ready", tags: [], createdAt: time }] },
        status: { status: "ready", logEntries: many(200 + extra, (index) => ({ timestamp: time, message: index < 199 ? "line" : "x".repeat(2000 + extra) })) },
      });
      assert.equal(await count(".log li"), past ? 1 : 200); // it opens at the last page
      assert.equal(await main.locator(".log pre").last().textContent(), "x".repeat(2000) + "…".repeat(extra));
    });

    await sized("200 entries of a directory", async () => {
      await show("files", { files: { path: "/", entries: many(200 + extra, (index) => ({ name: `f${index}`, path: `/f${index}`, type: "file", size: 0 })) } });
      await assertPaged(".listing li", 200);
    });

    await sized("200 paths of a diff", async () => {
      await show("diff", { text: many(200 + extra, (index) => ({ path: `/f${index}`, change: "added" })) });
      await assertPaged(".listing li", 200);
    });

    await sized("400 rows of a file's diff, and 1,000 characters of one", async () => {
      const diff = `@@ -0,0 +1,${399 + extra} @@\n+${"x".repeat(1000 + extra)}\n${"+line\n".repeat(398 + extra)}`;
      await show("change", {}, { path: "/f", change: "added", diff });
      await assertPaged(".diff tbody tr", 400);
      assert.equal(await main.locator("ins").first().textContent(), "x".repeat(1000) + "…".repeat(extra));
    });

    await sized("32 MiB of a diff", async () => {
      const only = (path) => JSON.stringify([{ path, change: "added" }]);
      await show("diff", { text: only("/whole").padEnd(32 * 1024 ** 2 + extra), diff: only("/paths") });
      assert.match(await main.locator(".listing li").textContent(), past ? /^paths/ : /^whole/);
      assert.equal(await main.getByText("these are only the paths").count(), extra);
    });
  }
});
