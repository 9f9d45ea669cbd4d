// Each scenario gets its name, which it uses for its topic and group.
import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import MNSClient from "@alicloud/mns";
import rocketmq from "rocketmq-client-nodejs";
import { api, base, bodies, drained, heard, lite, producer, push, restart, run, simple, take, until } from "./harness.mjs";

const { ConsumeResult, ConsumeResultSuspend, FilterExpression, OffsetOption } = rocketmq;
const sql = (expression) => new FilterExpression(expression, 2);
const numbers = (count) => Array.from({ length: count }, (_, i) => String(i));
const MiB = 1 << 20;

const sending = {
  async fields(name) {
    const consumer = await simple(name, name);
    const sender = await producer(name);
    const body = Buffer.from([0, 255, 128, 10]);
    const sent = await sender.post(body, { tag: "paid", keys: ["k1", "k2"], properties: new Map([["città", "Milano"]]) });
    const [message] = await take(consumer, 1);
    assert.deepEqual(
      [message.messageId, message.topic, message.body, message.tag, message.keys, [...message.properties], message.deliveryAttempt],
      [sent.messageId, name, body, "paid", ["k1", "k2"], [["città", "Milano"]], 1],
    );
    assert.ok(message.bornHost && !message.corrupted);
    await assert.rejects(consumer.ack(message), /40013/);
    await Promise.all([consumer.shutdown(), sender.shutdown()]);
  },

  async manyTopics(name) {
    const topics = numbers(8).map((i) => name + i);
    await (await producer(topics[0], { topics })).post("x");
    assert.equal((await api("GET", `/topics/${topics[0]}`)).type, "normal");
    await assert.rejects(api("GET", `/topics/${topics[1]}`), /topic_not_found/);
  },

  async largestBodies(name) {
    const consumer = await simple(name, name);
    const sender = await producer(name);
    for (const body of [Buffer.alloc(4 * MiB, "kurir"), randomBytes(4 * MiB - 1024)]) {
      await sender.post(body);
      assert.ok((await take(consumer, 1))[0].body.equals(body));
    }
  },

  async delayAndRecall(name) {
    const consumer = await simple(name, name);
    const sender = await producer(name);
    const recalled = await sender.post("recalled", { delay: 600_000 });
    assert.equal((await sender.recallMessage(name, recalled.recallHandle)).messageId, recalled.messageId);
    const due = new Date(Date.now() + 2000);
    await sender.post("late", { deliveryTimestamp: due });
    assert.deepEqual(bodies(await take(consumer, 1)), ["late"]);
    assert.ok(Date.now() >= due);
    await drained(name, name);
  },

  async transactions(name) {
    const [COMMIT, ROLLBACK] = [1, 2];
    const consumer = await simple(name, name);
    const sender = await producer(name, { checker: { check: async ({ body }) => (body.includes("kept") ? COMMIT : ROLLBACK) } });
    const begin = async (body) => {
      const transaction = sender.beginTransaction();
      await sender.send({ topic: name, body: Buffer.from(body) }, transaction);
      return transaction;
    };
    await (await begin("rolled back")).rollback();
    await (await begin("kept")).commit();
    assert.deepEqual(bodies(await take(consumer, 1)), ["kept"]);
    await Promise.all([begin("dropped orphan"), begin("kept orphan")]);
    assert.deepEqual(bodies(await take(consumer, 1)), ["kept orphan"]);
    await until("the transactions to end", async () => (await api("GET", `/topics/${name}/transactions`)).items.length === 0);
    await drained(name, name);
  },

  async wrongSecret(name) {
    const sessionCredentials = { ...base.sessionCredentials, accessSecret: "wrong" };
    await assert.rejects(producer(name, { sessionCredentials }), (error) => /secret is wrong/.test(error.cause.cause.message));
  },
};

const receiving = {
  async invisibleTime(name) {
    const consumer = await simple(name, name);
    await (await producer(name)).post("again");
    const [first] = await take(consumer, 1, { ack: false });
    await consumer.changeInvisibleDuration(first, 1000);
    const [second] = await take(consumer, 1, { ack: false });
    assert.equal(second.deliveryAttempt, 2);
    await consumer.changeInvisibleDuration(second, 120_000);
    await consumer.ack(second);
    await drained(name, name);
  },

  async filters(name) {
    const byTag = await simple(name, "byTag", "a || b");
    const bySQL = await simple(name, "bySQL", sql("n > 1 AND TAGS <> 'b'"));
    const sender = await producer(name);
    for (const [n, tag] of ["a", "c", "b", "c"].entries()) {
      await sender.post(tag + n, { tag, properties: new Map([["n", String(n)]]) });
    }
    assert.deepEqual(bodies(await take(byTag, 2)).sort(), ["a0", "b2"]);
    assert.deepEqual(bodies(await take(bySQL, 1)), ["c3"]);
    await Promise.all([drained(name, "byTag"), drained(name, "bySQL")]);
  },

  async badFilters(name) {
    await assert.rejects(simple(name, "bad", sql("a LIKE 'x'")), /invalid SQL92 filter at position 3/);
    assert.match(JSON.stringify(await api("GET", `/topics/${name}/groups/bad`)), /invalid SQL92 filter/);
    const [first, rival] = [await simple(name, name, "old"), await simple(name, name, "rivalTag")];
    await first.receive(1, 10_000);
    await assert.rejects(rival.receive(1, 10_000), /use the filter TAG "old", not TAG "rivalTag"/);
    assert.match(JSON.stringify(await api("GET", `/topics/${name}/groups/${name}`)), /rivalTag/);
  },

  async pushKeepsOrder(name) {
    const finished = { a: [], b: [] };
    await push(name, name, async (message) => {
      await sleep(message.body.toString() === "0" ? 200 : 0);
      finished[message.messageGroup].push(message.body.toString());
      return ConsumeResult.SUCCESS;
    });
    const sender = await producer(name);
    for (const n of numbers(5)) await Promise.all(["a", "b"].map((messageGroup) => sender.post(n, { messageGroup })));
    await until("both groups", () => finished.a.length + finished.b.length === 10);
    assert.deepEqual(finished, { a: numbers(5), b: numbers(5) });
  },

  pushRetries: (name) => retries(name, false),
  fifoPushRetries: (name) => retries(name, true),

  async pushShutdown(name) {
    const consumer = await push(name, name);
    const sender = await producer(name);
    await sender.post("first");
    await heard(consumer, 1);
    // The client waits for its long poll, which a message ends.
    await Promise.all([consumer.shutdown(), sleep(500).then(() => sender.post("last"))]);
    assert.equal(bodies(consumer.seen)[0], "first");
  },
};

// A failure waits for the server's backoff, holds its message group, and ends as a dead letter.
async function retries(name, fifo) {
  await api("PUT", `/topics/${name}`, {});
  await api("PUT", `/topics/${name}/groups/${name}`, { maxAttempts: 2, fifo });
  const consumer = await push(name, name, (m) => (m.body.toString() === "bad" ? ConsumeResult.FAILURE : ConsumeResult.SUCCESS));
  const dead = await simple(`%DLQ%${name}`, "undertaker");
  const sender = await producer(name);
  const sent = await sender.post("bad", { messageGroup: "g" });
  await sender.post("good", { messageGroup: "g" });
  assert.deepEqual(await heard(consumer, 3), ["bad", "bad", "good"]);
  assert.ok(consumer.seen[1].seenAt - consumer.seen[0].seenAt >= 1000);
  assert.equal((await take(dead, 1))[0].messageId, sent.messageId);
  assert.deepEqual((await api("GET", `/topics/${name}/groups/${name}/dead-letters`)).items, []);
}

const liteTopics = {
  async liteSelects(name) {
    const consumer = await lite(name, name);
    await consumer.subscribeLite("mine");
    const sender = await producer(name);
    await sender.post("other", { liteTopic: "other" });
    for (const n of numbers(4)) await sender.post(n, { liteTopic: "mine" });
    assert.deepEqual(await heard(consumer, 4), numbers(4));
    await consumer.unsubscribeLite("mine");
    await sender.post("unwanted", { liteTopic: "mine" });
    await consumer.subscribeLite("other");
    assert.deepEqual(await heard(consumer, 5), [...numbers(4), "other"]);
    await assert.rejects(sender.post("plain"), /40014.*must name its Lite topic/);
  },

  async liteOffsets(name) {
    const sender = await producer(name);
    const options = { min: OffsetOption.MIN_OFFSET, max: OffsetOption.MAX_OFFSET, at: OffsetOption.ofOffset(1), tail: OffsetOption.ofTailN(1) };
    const names = Object.keys(options);
    for (const n of numbers(3)) await Promise.all(names.map((liteTopic) => sender.post(n, { liteTopic })));
    const consumer = await lite(name, name);
    for (const liteTopic of names) await consumer.subscribeLite(liteTopic, options[liteTopic]);
    await Promise.all(names.map((liteTopic) => sender.post("3", { liteTopic })));
    await heard(consumer, 10);
    const got = names.map((liteTopic) => bodies(consumer.seen.filter((m) => m.liteTopic === liteTopic)).join(""));
    assert.deepEqual(got, ["0123", "3", "123", "23"]);
  },

  async liteSuspend(name) {
    const consumer = await lite(name, name, () => (consumer.seen.length === 1 ? ConsumeResultSuspend.of(100) : ConsumeResult.SUCCESS));
    await consumer.subscribeLite("s");
    await (await producer(name)).post("x", { liteTopic: "s" });
    await heard(consumer, 2);
    assert.deepEqual(consumer.seen.map((m) => m.deliveryAttempt), [1, 1]);
  },

  async liteExclusive(name) {
    await api("PUT", `/topics/${name}`, { type: "lite" });
    await api("PUT", `/topics/${name}/groups/${name}`, { exclusive: true });
    const [loser, winner, sender] = await Promise.all([lite(name, name), lite(name, name), producer(name)]);
    await loser.subscribeLite("s");
    await sender.post("before", { liteTopic: "s" });
    await heard(loser, 1);
    await winner.subscribeLite("s");
    for (const n of numbers(3)) await sender.post(n, { liteTopic: "s" });
    assert.deepEqual([await heard(winner, 3), bodies(loser.seen)], [numbers(3), ["before"]]);
  },
};

const otherDoors = {
  async fromMNS(name) {
    const consumer = await simple(name, name, sql("TAGS = 'paid' AND region = 'eu'"));
    const { accessKey: accessKeyId, accessSecret: accessKeySecret } = base.sessionCredentials;
    const mns = new MNSClient("1234567890", { accessKeyId, accessKeySecret, region: "local", endpoint: process.env.KURIR_ENDPOINT });
    for (const [MessageTag, Value] of [["paid", "us"], ["open", "eu"], ["paid", "eu"]]) {
      const UserProperties = { PropertyValue: { Name: "region", Value, Type: "STRING" } };
      await mns.publishMessage(name, { MessageBody: `${MessageTag} in ${Value}`, MessageTag, UserProperties });
    }
    const [message] = await take(consumer, 1);
    assert.deepEqual([message.body.toString(), message.tag, [...message.properties]], ["paid in eu", "paid", [["region", "eu"]]]);
    await drained(name, name);
  },

  async toHTTP(name) {
    const pushes = [];
    const receiver = createServer(async (request, response) => {
      pushes.push([request.headers["webhook-id"], await text(request)]);
      response.end();
    }).listen(0, "127.0.0.1");
    await once(receiver, "listening");
    await api("PUT", `/topics/${name}`, {});
    const endpoint = `http://127.0.0.1:${receiver.address().port}/`;
    await api("PUT", `/topics/${name}/subscriptions/hook`, { endpoint, filter: { expression: "paid" } });
    const sender = await producer(name);
    await sender.post("{}", { tag: "open" });
    const sent = await sender.post('{"order":7}', { tag: "paid" });
    await until("the push", () => pushes.length > 0);
    assert.deepEqual(pushes, [[sent.messageId, '{"order":7}']]);
  },
};

async function transactionOverAKill(name) {
  const consumer = await simple(name, name);
  const sender = await producer(name, { checker: { check: async () => 0 } });
  const transaction = sender.beginTransaction();
  await sender.send({ topic: name, body: Buffer.from("open") }, transaction);
  return async () => {
    await transaction.commit();
    assert.deepEqual(bodies(await take(consumer, 1)), ["open"]);
  };
}

async function restarts(name) {
  const commit = await transactionOverAKill(`${name}Transaction`);
  const liteName = `${name}Lite`;
  const [puller, pushed, selective] = await Promise.all([simple(name, "simple"), push(name, "push"), lite(liteName, "lite")]);
  const [sender, liteSender] = await Promise.all([producer(name), producer(liteName)]);
  await selective.subscribeLite("s");
  const reconnected = (call) => until("a reconnection", () => call().then(() => true, () => false));
  for (const how of ["kill", "stop"]) {
    await reconnected(() => sender.post(`held over ${how}`));
    const [held] = await take(puller, 1, { ack: false });
    // A lease that the server died with would take half a minute to run out.
    await Promise.all([drained(name, "push"), drained(liteName, "lite")]);
    await restart(how);
    await reconnected(() => puller.ack(held));
    await reconnected(() => sender.post(how));
    await reconnected(() => liteSender.post(how, { liteTopic: "s" }));
    assert.deepEqual(bodies(await take(puller, 1)), [how]);
    await until("the push consumers", () => [pushed, selective].every((consumer) => bodies(consumer.seen).includes(how)));
  }
  await commit();
}

await run({ ...sending, ...receiving, ...liteTopics, ...otherDoors });
await run({ restarts });
console.log("done");
process.exit(0);
