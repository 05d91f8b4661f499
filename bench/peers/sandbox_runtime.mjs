// sandbox-runtime's own proxy, allowing one host and swapping one key.
import { copyFileSync, readFileSync } from "node:fs";
import { createHttpProxyServer } from "@anthropic-ai/sandbox-runtime/dist/sandbox/http-proxy.js";
import { createMitmCA } from "@anthropic-ai/sandbox-runtime/dist/sandbox/mitm-ca.js";

const mitmCA = createMitmCA({});
createHttpProxyServer({
  filter: (_port, host) => host === "api.github.com",
  mitmCA,
  tlsTerminateUpstreamCA: readFileSync(process.env.NODE_EXTRA_CA_CERTS),
  mutateHeaders(headers) {
    headers.authorization = headers.authorization.replace(process.env.GH_TOKEN, process.env.REAL);
  },
}).listen(3128, "127.0.0.1", () => copyFileSync(mitmCA.certPath, "/tmp/sandbox-runtime.pem"));
