// Arguments: a key, then pairs of a URL and a file to post. Prints each reply on a line.
import { readFileSync } from "node:fs";

const [key, ...pairs] = process.argv.slice(2);
for (let at = 0; at < pairs.length; at += 2) {
  const headers = { Authorization: `Bearer ${key}` };
  const reply = await fetch(pairs[at], { method: "POST", headers, body: readFileSync(pairs[at + 1]) });
  console.log(await reply.text());
}
