"""The SNS API through boto3, with its SQS client reading the subscribed queues."""

import base64
import json
import os
import unittest

import boto3
from botocore.config import Config
from botocore.exceptions import ClientError

URL = os.environ["TIERQ_URL"]
CONFIG = Config(signature_version="v4", retries={"max_attempts": 0})
sns = boto3.client("sns", endpoint_url=URL, config=CONFIG)
sqs = boto3.client("sqs", endpoint_url=URL, config=CONFIG)

TEXT = 'a+b & <c> = 100% "é" \\ 😀\n'
ATTRIBUTES = {
    "colour": {"DataType": "String", "StringValue": "red"},
    "price": {"DataType": "Number", "StringValue": "12.5"},
    "sizes": {"DataType": "String.Array", "StringValue": '["s", "m"]'},
    "blob": {"DataType": "Binary", "BinaryValue": b"\0\xff"},
}


class Subscriber:
    """A queue that is subscribed to a topic."""

    def __init__(self, topic, name, **attributes):
        fifo = {"FifoQueue": "true"} if name.endswith(".fifo") else {}
        self.url = sqs.create_queue(QueueName=name, Attributes=fifo)["QueueUrl"]
        self.arn = sqs.get_queue_attributes(QueueUrl=self.url, AttributeNames=["QueueArn"])["Attributes"]["QueueArn"]
        reply = sns.subscribe(TopicArn=topic, Protocol="sqs", Endpoint=self.arn, Attributes=attributes)
        self.subscription = reply["SubscriptionArn"]

    def take(self, count):
        """Receives and deletes at least that many messages."""
        taken = []
        while len(taken) < count:
            reply = sqs.receive_message(
                QueueUrl=self.url, MaxNumberOfMessages=10, WaitTimeSeconds=20, AttributeNames=["All"], MessageAttributeNames=["All"]
            )
            for message in reply["Messages"]:
                sqs.delete_message(QueueUrl=self.url, ReceiptHandle=message["ReceiptHandle"])
                taken.append(message)
        return taken

    def bodies(self, count):
        return [message["Body"] for message in self.take(count)]


class Topics(unittest.TestCase):
    def topic(self, suffix="", **arguments):
        return sns.create_topic(Name=self._testMethodName + suffix, **arguments)["TopicArn"]

    def refused(self, status, code, call, **arguments):
        with self.assertRaises(ClientError) as caught:
            call(**arguments)
        reply = caught.exception.response
        self.assertEqual((reply["ResponseMetadata"]["HTTPStatusCode"], reply["Error"]["Code"]), (status, code), reply)
        return caught.exception

    def test_life_cycle(self):
        topic = self.topic(Attributes={"DisplayName": "Orders"})
        self.assertEqual(self.topic(), topic)
        self.assertIn({"TopicArn": topic}, sns.get_paginator("list_topics").paginate().build_full_result()["Topics"])
        queue = Subscriber(topic, "listed")
        attributes = sns.get_topic_attributes(TopicArn=topic)["Attributes"]
        self.assertEqual((attributes["DisplayName"], attributes["SubscriptionsConfirmed"]), ("Orders", "1"))
        [listed] = sns.list_subscriptions_by_topic(TopicArn=topic)["Subscriptions"]
        self.assertEqual((listed["SubscriptionArn"], listed["Protocol"], listed["Endpoint"]), (queue.subscription, "sqs", queue.arn))

        sns.unsubscribe(SubscriptionArn=queue.subscription)
        self.assertEqual(sns.list_subscriptions_by_topic(TopicArn=topic)["Subscriptions"], [])
        sns.delete_topic(TopicArn=topic)
        error = self.refused(404, "NotFound", sns.publish, TopicArn=topic, Message="late")
        self.assertIsInstance(error, sns.exceptions.NotFoundException)

    def test_raw_and_enveloped(self):
        topic = self.topic()
        raw, enveloped = Subscriber(topic, "raw", RawMessageDelivery="true"), Subscriber(topic, "enveloped")
        published = sns.publish(TopicArn=topic, Subject="An order", Message=TEXT, MessageAttributes=ATTRIBUTES)

        [message] = raw.take(1)
        self.assertEqual((message["Body"], message["MessageAttributes"]), (TEXT, ATTRIBUTES))

        [message] = enveloped.take(1)
        self.assertNotIn("MessageAttributes", message)
        envelope = json.loads(message["Body"])
        self.assertEqual(
            [envelope[name] for name in ("Type", "MessageId", "TopicArn", "Subject", "Message")],
            ["Notification", published["MessageId"], topic, "An order", TEXT],
        )
        self.assertRegex(envelope["Timestamp"], r"^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z$")
        self.assertEqual(envelope["MessageAttributes"].keys(), ATTRIBUTES.keys())
        self.assertEqual(envelope["MessageAttributes"]["price"], {"Type": "Number", "Value": "12.5"})
        self.assertEqual(base64.b64decode(envelope["MessageAttributes"]["blob"]["Value"]), b"\0\xff")

    def test_filters(self):
        topic = self.topic()
        policy = {"sizes": ["m"], "price": [{"numeric": [">", 10]}]}
        by_attributes = Subscriber(topic, "by-attributes", RawMessageDelivery="true", FilterPolicy=json.dumps(policy))
        by_body = Subscriber(
            topic, "by-body", RawMessageDelivery="true", FilterPolicyScope="MessageBody", FilterPolicy='{"to": {"city": ["Oslo"]}}'
        )
        attributes = sns.get_subscription_attributes(SubscriptionArn=by_attributes.subscription)["Attributes"]
        self.assertEqual((json.loads(attributes["FilterPolicy"]), attributes["FilterPolicyScope"]), (policy, "MessageAttributes"))

        # A message that passed a filter wrongly would arrive before the last one.
        oslo, rome, last = (json.dumps({"to": {"city": city}}) for city in ("Oslo", "Rome", ["Oslo"]))
        sns.publish(TopicArn=topic, Message=oslo)
        sns.publish(TopicArn=topic, Message=rome, MessageAttributes=ATTRIBUTES)
        sns.publish(TopicArn=topic, Message=last, MessageAttributes=ATTRIBUTES)
        self.assertCountEqual(by_attributes.bodies(2), [rome, last])
        self.assertCountEqual(by_body.bodies(2), [oslo, last])

        sns.set_subscription_attributes(SubscriptionArn=by_body.subscription, AttributeName="FilterPolicy", AttributeValue="{}")
        sns.publish(TopicArn=topic, Message="anything")
        self.assertEqual(by_body.bodies(1), ["anything"])

    def test_batch(self):
        topic = self.topic()
        queue = Subscriber(topic, "batch")
        entries = [{"Id": f"e{i}", "Message": f"m{i}"} for i in range(10)]
        entries[3]["Subject"] = "s" * 101
        reply = sns.publish_batch(TopicArn=topic, PublishBatchRequestEntries=entries)
        self.assertEqual([(e["Id"], e["Code"], e["SenderFault"]) for e in reply["Failed"]], [("e3", "InvalidParameter", True)])
        self.assertEqual(
            {envelope["MessageId"]: envelope["Message"] for envelope in map(json.loads, queue.bodies(9))},
            {entry["MessageId"]: "m" + entry["Id"][1:] for entry in reply["Successful"]},
        )
        for code, bad in {
            "BatchEntryIdsNotDistinct": [entries[0], entries[0]],
            "TooManyEntriesInBatchRequest": entries + [{"Id": "e10", "Message": "m"}],
        }.items():
            self.refused(400, code, sns.publish_batch, TopicArn=topic, PublishBatchRequestEntries=bad)

    def test_fifo(self):
        topic = self.topic(".fifo", Attributes={"FifoTopic": "true", "ContentBasedDeduplication": "true"})
        queue = Subscriber(topic, "ledger.fifo", RawMessageDelivery="true")
        replies = [sns.publish(TopicArn=topic, Message=body, MessageGroupId="g") for body in "abac"]
        self.assertEqual(replies[2]["MessageId"], replies[0]["MessageId"])
        self.assertLess(int(replies[0]["SequenceNumber"]), int(replies[1]["SequenceNumber"]))
        self.assertEqual([(m["Body"], m["Attributes"]["MessageGroupId"]) for m in queue.take(3)], [(body, "g") for body in "abc"])
        self.refused(400, "InvalidParameter", sns.publish, TopicArn=topic, Message="no group")

    def test_tags(self):
        topic = self.topic(Tags=[{"Key": "team", "Value": "shop"}, {"Key": "old", "Value": "x"}])
        sns.tag_resource(ResourceArn=topic, Tags=[{"Key": "team", "Value": "a+b é"}, {"Key": "empty", "Value": ""}])
        sns.untag_resource(ResourceArn=topic, TagKeys=["old"])
        tags = sns.list_tags_for_resource(ResourceArn=topic)["Tags"]
        self.assertEqual({tag["Key"]: tag["Value"] for tag in tags}, {"team": "a+b é", "empty": ""})
        self.refused(404, "ResourceNotFound", sns.list_tags_for_resource, ResourceArn=topic + "-absent")

    def test_errors(self):
        topic = self.topic()
        self.refused(400, "InvalidParameter", sns.create_topic, Name="no spaces")
        self.refused(400, "InvalidParameter", sns.publish, TopicArn=topic, Message="")
        self.refused(400, "InvalidParameter", sns.subscribe, TopicArn=topic, Protocol="email", Endpoint="a@example.com")
        not_a_number = {"n": {"DataType": "Number", "StringValue": "x"}}
        self.refused(400, "ParameterValueInvalid", sns.publish, TopicArn=topic, Message="m", MessageAttributes=not_a_number)
        error = self.refused(400, "InvalidParameter", Subscriber, topic=topic, name="bad", FilterPolicy='{"price": [{"numeric": 1}]}')
        self.assertIn("price[0].numeric", str(error))


if __name__ == "__main__":
    unittest.main()
