// The page in Chromium, over a server that has tokens, and behind proxies.
import assert from "node:assert/strict";
import { browserTest } from "./support/browser-test";
import { Kernlight } from "./support/kernlight";
import { PREFIX } from "./support/proxy";

/** Each project has one function, of its own name. */
async function withProjects(...flags: string[]): Promise<Kernlight> {
  const kernlight = await Kernlight.server(...flags);
  for (const project of ["vision", "speech"]) {
    const samples = [{ value: 1e9, labels: { process: "train" }, stack: [`${project}_step`] }];
    await kernlight.send({ start_ms: Date.now() - 60_000, samples }, kernlight.createToken("write", project).token);
  }
  return kernlight;
}

browserTest(
  "a token signs in to its own project, until it is signed out or revoked",
  { start: withProjects, expected: /status of 40[13]/ },
  async (screen, kernlight) => {
    await screen.signIn("klt_wrong");
    await screen.sees("[role=alert]", /not known to this server/);
    await screen.signIn("токен");
    await screen.sees("[role=alert]", /not a token/);
    await screen.signIn(kernlight.createToken("write", "vision").token);
    await screen.sees("[role=alert]", /scope is write/);

    await screen.signIn(kernlight.createToken("read", "vision").token);
    await screen.listsFunctions(["vision_step"]);
    const kept = () => [document.cookie, localStorage.length, sessionStorage.length, location.search + location.hash];
    assert.deepEqual(await screen.page.evaluate(kept), ["", 0, 0, ""]);
    await screen.page.reload();
    await screen.sees(".account", /^vision Sign out$/);
    await screen.press("Sign out");

    const { id, token } = kernlight.createToken("admin", "speech");
    await screen.signIn(token);
    await screen.listsFunctions(["speech_step"]);
    kernlight.revokeToken(id);
    await screen.sees(".sign-in", /Your session has ended/);
    await screen.listsFunctions([]);
  },
);

for (const strips of [true, false])
  browserTest(
    `a link without its last slash works behind a proxy that ${strips ? "strips" : "keeps"} its prefix`,
    {
      start: async () => (await withProjects(...(strips ? [] : ["--base-path", PREFIX]))).behindProxy(strips),
      fragment: "#search=step",
      // Before the slash is added, the browser may ask the proxy's root for the page's files.
      expected: /status of 40[14]|MIME type/,
    },
    async (screen, kernlight) => {
      await screen.signIn(kernlight.createToken("read", "speech").token);
      await screen.listsFunctions(["speech_step"]);
      await screen.sees(".found", /^100(\.0)?% matched/);
      const cookies = await screen.page.context().cookies();
      assert.deepEqual(
        cookies.map(({ path, httpOnly, sameSite }) => [path, httpOnly, sameSite]),
        [[`${PREFIX}/api/v1`, true, "Strict"]],
      );
      await screen.press("Sign out");
      await screen.sees(".sign-in", /Sign in to Kernlight/);
    },
  );
