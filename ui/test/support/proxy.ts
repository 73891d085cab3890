// A reverse proxy that serves a Kernlight under a sub-path, and nothing else.
import { once } from "node:events";
import { createServer, request } from "node:http";
import type { AddressInfo } from "node:net";

export const PREFIX = "/tools/profiler";

export interface Proxy {
  /** With no slash at its end. */
  url: string;
  close: () => void;
}

/** Like nginx by default, it sends the upstream's own name as Host. */
export async function startProxy(upstream: string, strips: boolean): Promise<Proxy> {
  const { host, hostname, port } = new URL(upstream);
  const server = createServer((incoming, outgoing) => {
    const asked = incoming.url ?? "";
    if (!asked.startsWith(PREFIX)) return void outgoing.writeHead(404).end();
    const path = strips ? asked.slice(PREFIX.length) || "/" : asked;
    const options = { hostname, port, path, method: incoming.method, headers: { ...incoming.headers, host } };
    const forwarded = request(options, (reply) =>
      reply.pipe(outgoing.writeHead(reply.statusCode ?? 502, reply.headers)),
    );
    incoming.pipe(forwarded.on("error", () => outgoing.destroy()));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}${PREFIX}`,
    close: () => {
      // Under Node.js 18, close() returns nothing.
      server.close();
      server.closeAllConnections();
    },
  };
}
