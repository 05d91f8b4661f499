// Runs clide.agent.packages.playwright when Playwright's download process exits. See
// entrypoint/preload/playwright.c. Its parameters are arguments in old releases, else a message.
const { spawnSync } = require("node:child_process");

const values = process.argv.slice(2);
let parameters = process.argv[1].endsWith("/oopDownloadMain.js")
  ? { zipPath: values[1] }
  : { browserDirectory: values[1], zipPath: values[3], executablePath: values[4] };

// A listener of our own would consume the message before Playwright has added its listener.
const emit = process.emit;
process.emit = function (event, message, ...rest) {
  if (event === "message" && message?.method === "download") parameters = message.params;
  return emit.call(this, event, message, ...rest);
};

process.on("exit", (exitCode) => {
  const { zipPath, browserDirectory = "", executablePath = "" } = parameters;
  if (!zipPath) return;
  const module = ["-I", "-m", "clide.agent.packages.playwright"];
  const result = spawnSync(
    "/opt/clide/venv/bin/python",
    [...module, String(exitCode), zipPath, browserDirectory, executablePath],
    { stdio: ["ignore", 2, 2] },
  );
  if (result.status === 0) process.exitCode = 0;
});
