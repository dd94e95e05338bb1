// Drives one of the official TypeScript clients for the Python tests: a JSON command a line in, an answer out.
// Usage: node client.js v1|v2 COMMAND..., or node client.js v1|v2 URL KEY
import { createInterface } from "node:readline";

const [generation, command, ...args] = process.argv.slice(2);
const isOld = generation === "v1";
const { Client } = await import(isOld ? "@modelcontextprotocol/sdk/client/index.js" : "@modelcontextprotocol/client");
const { StdioClientTransport } = await import(
  isOld ? "@modelcontextprotocol/sdk/client/stdio.js" : "@modelcontextprotocol/client/stdio"
);
const { StreamableHTTPClientTransport } = await import(
  isOld ? "@modelcontextprotocol/sdk/client/streamableHttp.js" : "@modelcontextprotocol/client"
);

const options = isOld ? {} : { versionNegotiation: { mode: "auto" } };
const client = new Client({ name: "sayso-tests", version: "1" }, options);
await client.connect(
  command.startsWith("http://")
    ? new StreamableHTTPClientTransport(new URL(command), { requestInit: { headers: { authorization: `Bearer ${args[0]}` } } })
    : new StdioClientTransport({ command, args, env: process.env }),
);
// With the list in hand, the client checks each result against its tool's output schema.
const { tools } = await client.listTools();
console.log(JSON.stringify({ tools: tools.map((tool) => tool.name), version: client.getNegotiatedProtocolVersion?.() }));

for await (const line of createInterface({ input: process.stdin })) {
  const { timeout, ...call } = JSON.parse(line);
  const answer = isOld ? client.callTool(call, undefined, { timeout }) : client.callTool(call, { timeout });
  console.log(JSON.stringify(await answer.catch((error) => ({ threw: error.message }))));
}
await client.close();
