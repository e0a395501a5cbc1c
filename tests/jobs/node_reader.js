// Describes the tree in $DATA through node's blocking calls, its thread pool and its streams.
"use strict";
const { execFileSync } = require("child_process");
const { createHash } = require("crypto");
const fs = require("fs");
const path = require("path");

const root = process.env.DATA;
const digest = (bytes) => createHash("md5").update(bytes).digest("hex");

function* walk(directory) {
  for (const entry of fs.readdirSync(directory, { withFileTypes: true })) {
    const name = path.join(directory, entry.name);
    yield [name, entry];
    if (entry.isDirectory()) yield* walk(name);
  }
}

function describeBlocking() {
  for (const [name, entry] of walk(root)) {
    const { mode, size, nlink, mtimeNs } = fs.lstatSync(name, { bigint: true });
    console.log(name, mode, size, nlink, mtimeNs);
    if (entry.isSymbolicLink()) console.log(fs.readlinkSync(name), fs.existsSync(name));
    if (entry.isFile()) console.log(digest(fs.readFileSync(name)));
  }
  console.log(fs.realpathSync(`${root}/links/folder`), fs.realpathSync.native(`${root}/links/file`));
  console.log(require(`${root}/code/config.json`));
}

async function describeInParallel(directory) {
  const names = [];
  for await (const entry of await fs.promises.opendir(directory)) names.push(entry.name);
  const files = names.sort().map((name) => fs.promises.readFile(path.join(directory, name)));
  console.log((await Promise.all(files)).map(digest).join("\n"));
}

async function streamAndCopy(file) {
  const chunks = [];
  for await (const chunk of fs.createReadStream(file, { start: 1000 })) chunks.push(chunk);
  await fs.promises.copyFile(file, "copy");
  console.log(digest(Buffer.concat(chunks)), digest(fs.readFileSync("copy")));
}

function handOn(file) {
  const fd = fs.openSync(file);
  fs.readSync(fd, Buffer.alloc(100));
  console.log(execFileSync("cksum", { stdio: [fd], encoding: "utf8" }));
  fs.closeSync(fd);
}

async function main() {
  describeBlocking();
  await describeInParallel(`${root}/sizes`);
  await describeInParallel(`${root}/wide`);
  await streamAndCopy(`${root}/sizes/110000`);
  await streamAndCopy(`${root}/sizes/4194305`);
  handOn(`${root}/sizes/4097`);
  for (const name of ["absent", "text", "text/words.txt/below", "links/loop"])
    await fs.promises.readFile(`${root}/${name}`).catch((error) => console.log(name, error.code));
}

main();
