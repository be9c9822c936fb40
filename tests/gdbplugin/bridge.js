// Lets pytest drive Microsoft's test client. A line in names the client's methods to call at once, and an event to
// wait for: {calls: [[METHOD, ARGUMENT...]...], event}. A line out is {results, event, output} or {error}.
"use strict";

const readline = require("readline");
const { DebugClient } = require("@vscode/debugadapter-testsupport");

async function main(command) {
  const client = new DebugClient(command, "dap", "reverse");
  const output = [];
  client.defaultTimeout = 120000;
  client.on("output", (event) => output.push(event.body.output));
  await client.start();
  for await (const line of readline.createInterface({ input: process.stdin })) {
    const { calls, event } = JSON.parse(line);
    const awaited = event && new Promise((resolve) => client.once(event, resolve));
    try {
      const results = await Promise.all(calls.map(([method, ...args]) => client[method](...args)));
      console.log(JSON.stringify({ results, event: await awaited, output: output.splice(0) }));
    } catch (error) {
      console.log(JSON.stringify({ error: error.message }));
    }
  }
  await client.stop();
  process.exit(0);
}

main(process.argv[2]);
