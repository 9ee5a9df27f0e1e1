// The SNS API through the JavaScript SDK, with its SQS client reading the subscribed queues.
import assert from "node:assert/strict";
import { test } from "node:test";
import { BatchEntryIdsNotDistinctException, InvalidParameterException, NotFoundException, SNS } from "@aws-sdk/client-sns";
import { SQS } from "@aws-sdk/client-sqs";

const options = { endpoint: process.env.TIERQ_URL, maxAttempts: 1 };
const sns = new SNS(options);
const sqs = new SQS(options);

async function subscribe(TopicArn, QueueName, Attributes) {
  const { QueueUrl } = await sqs.createQueue({ QueueName, Attributes: QueueName.endsWith(".fifo") ? { FifoQueue: "true" } : {} });
  const queue = await sqs.getQueueAttributes({ QueueUrl, AttributeNames: ["QueueArn"] });
  await sns.subscribe({ TopicArn, Protocol: "sqs", Endpoint: queue.Attributes.QueueArn, Attributes, ReturnSubscriptionArn: true });
  return QueueUrl;
}

// Receives and deletes at least that many messages. The SDK checks the digest of each body.
async function take(QueueUrl, count) {
  const taken = [];
  while (taken.length < count) {
    const { Messages } = await sqs.receiveMessage({ QueueUrl, MaxNumberOfMessages: 10, WaitTimeSeconds: 20, MessageAttributeNames: ["All"] });
    assert.ok(Messages, `only ${taken.length} of ${count} messages arrived`);
    for (const { ReceiptHandle } of Messages) await sqs.deleteMessage({ QueueUrl, ReceiptHandle });
    taken.push(...Messages);
  }
  return taken;
}

test("a message arrives raw in one queue, and in an envelope in another", async () => {
  const { TopicArn } = await sns.createTopic({ Name: "orders" });
  const raw = await subscribe(TopicArn, "raw", { RawMessageDelivery: "true" });
  const enveloped = await subscribe(TopicArn, "enveloped");
  const Message = 'a+b & <c> = 100% "é" \\ 😀\r\n';
  const MessageAttributes = { blob: { DataType: "Binary", BinaryValue: Uint8Array.of(0, 255) } };
  const { MessageId } = await sns.publish({ TopicArn, Message, MessageAttributes });

  const [bare] = await take(raw, 1);
  assert.equal(bare.Body, Message);
  assert.deepEqual(Object.keys(bare.MessageAttributes), ["blob"]);
  assert.deepEqual([...bare.MessageAttributes.blob.BinaryValue], [0, 255]);

  const envelope = JSON.parse((await take(enveloped, 1))[0].Body);
  assert.deepEqual(
    [envelope.Type, envelope.MessageId, envelope.TopicArn, envelope.Subject, envelope.Message, envelope.MessageAttributes],
    ["Notification", MessageId, TopicArn, undefined, Message, { blob: { Type: "Binary", Value: "AP8=" } }],
  );
  assert.equal(new Date(envelope.Timestamp).toISOString(), envelope.Timestamp);
});

test("a filter chooses from a batch", async () => {
  const { TopicArn } = await sns.createTopic({ Name: "regions" });
  const europe = await subscribe(TopicArn, "europe", { RawMessageDelivery: "true", FilterPolicy: '{"region": [{"prefix": "eu-"}]}' });
  const regions = ["us-east-1", "eu-west-1", "ap-south-1", "eu-north-1"];
  const PublishBatchRequestEntries = regions.map((region) => ({
    Id: region,
    Message: region,
    MessageAttributes: { region: { DataType: "String", StringValue: region } },
  }));
  const { Successful, Failed } = await sns.publishBatch({ TopicArn, PublishBatchRequestEntries });
  assert.deepEqual([Successful.map(({ Id }) => Id), Failed], [regions, []]);
  assert.deepEqual((await take(europe, 2)).map(({ Body }) => Body).sort(), ["eu-north-1", "eu-west-1"]);
});

test("a FIFO topic keeps order and drops duplicates", async () => {
  const { TopicArn } = await sns.createTopic({ Name: "payments.fifo", Attributes: { FifoTopic: "true" } });
  const ledger = await subscribe(TopicArn, "ledger.fifo");
  const numbers = {};
  for (const Message of "abac") {
    const { SequenceNumber } = await sns.publish({ TopicArn, Message, MessageGroupId: "g", MessageDeduplicationId: Message });
    assert.match(SequenceNumber, /^\d+$/);
    numbers[Message] ??= SequenceNumber;
  }
  const envelopes = (await take(ledger, 3)).map(({ Body }) => JSON.parse(Body));
  assert.deepEqual(envelopes.map((e) => [e.Message, e.SequenceNumber]), Object.entries(numbers));
});

test("tags are added and removed", async () => {
  const { TopicArn: ResourceArn } = await sns.createTopic({ Name: "tagged", Tags: [{ Key: "old", Value: "x" }] });
  await sns.tagResource({ ResourceArn, Tags: [{ Key: "team", Value: "shop" }] });
  await sns.untagResource({ ResourceArn, TagKeys: ["old"] });
  assert.deepEqual((await sns.listTagsForResource({ ResourceArn })).Tags, [{ Key: "team", Value: "shop" }]);
});

test("errors are typed", async () => {
  const { TopicArn } = await sns.createTopic({ Name: "errors" });
  await assert.rejects(subscribe(TopicArn, "bad", { FilterPolicy: '{"a": "b"}' }), InvalidParameterException);
  const entry = { Id: "a", Message: "m" };
  await assert.rejects(sns.publishBatch({ TopicArn, PublishBatchRequestEntries: [entry, entry] }), BatchEntryIdsNotDistinctException);
  await sns.deleteTopic({ TopicArn });
  await assert.rejects(sns.getTopicAttributes({ TopicArn }), NotFoundException);
});
