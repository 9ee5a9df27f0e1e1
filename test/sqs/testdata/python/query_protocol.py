"""The Query protocol through boto3, which sends explicit zeros and checks no digest itself."""

import hashlib
import json
import os
import struct
import unittest
import urllib.request

import boto3
from botocore.config import Config
from botocore.exceptions import ClientError

URL = os.environ["TIERQ_URL"]
CONFIG = Config(signature_version="v4", retries={"max_attempts": 0})
sqs = boto3.client("sqs", endpoint_url=URL, config=CONFIG)


def native(method, path, body=None):
    request = urllib.request.Request(
        f"{URL}/v1/queues/{path}",
        method=method,
        data=body and json.dumps(body).encode(),
        headers={"Authorization": "Bearer " + os.environ["TIERQ_TOKEN"]},
    )
    with urllib.request.urlopen(request) as response:
        return json.loads(response.read() or "null")


def attribute_digest(attributes):
    def sized(data):
        return struct.pack(">I", len(data)) + data

    digest = hashlib.md5()
    for name, value in sorted(attributes.items()):
        digest.update(sized(name.encode()) + sized(value["DataType"].encode()))
        if "BinaryValue" in value:
            digest.update(b"\2" + sized(value["BinaryValue"]))
        else:
            digest.update(b"\1" + sized(value["StringValue"].encode()))
    return digest.hexdigest()


class Messages:
    """Tests that run once for each tier."""

    tier = None

    def create(self, suffix="", **attributes):
        self.name = f"{self.tier}-{self._testMethodName}{suffix}"
        self.url = sqs.create_queue(QueueName=self.name, Attributes=attributes)["QueueUrl"]
        native("PUT", self.name, {"tiers": {"hot_seconds": 86400, "warm_seconds": 86400}})

    def send(self, body, **more):
        sent = sqs.send_message(QueueUrl=self.url, MessageBody=body, **more)
        self.settle()
        return sent

    def settle(self):
        if self.tier != "hot":
            native("POST", self.name + "/moves", {"to": self.tier})
        tiers = native("GET", self.name + "/stats")["tiers"]
        self.assertEqual([self.tier], [name for name, tier in tiers.items() if tier["messages"]])

    def receive(self, **more):
        return sqs.receive_message(QueueUrl=self.url, MaxNumberOfMessages=10, **more).get("Messages", [])

    def test_body_is_unchanged(self):
        body = " a\rb\r\n\t<c>&amp;]]> '\"+%20 é 😀 "
        self.create()
        sent = self.send(body)
        [message] = self.receive()
        self.assertEqual(body, message["Body"])
        self.assertEqual(hashlib.md5(body.encode()).hexdigest(), message["MD5OfBody"])
        self.assertEqual(message["MD5OfBody"], sent["MD5OfMessageBody"])

    def test_attribute_digests(self):
        attributes = {
            "text": {"DataType": "String.custom", "StringValue": "é\r<&>"},
            "Number": {"DataType": "Number.float", "StringValue": "1.50"},
            "bytes.all": {"DataType": "Binary.png", "BinaryValue": bytes(range(256))},
        }
        self.create(VisibilityTimeout="0")
        sent = self.send("x", MessageAttributes=attributes)
        self.assertEqual(attribute_digest(attributes), sent["MD5OfMessageAttributes"])
        for asked, names in ("All", attributes), ("bytes.*", ["bytes.all"]):
            [message] = self.receive(MessageAttributeNames=[asked])
            wanted = {name: attributes[name] for name in names}
            self.assertEqual(wanted, message["MessageAttributes"])
            self.assertEqual(attribute_digest(wanted), message["MD5OfMessageAttributes"])
        [message] = self.receive()
        self.assertEqual({"MessageId", "ReceiptHandle", "Body", "MD5OfBody"}, set(message))

    def test_zero_is_not_unset(self):
        self.create(DelaySeconds="900", VisibilityTimeout="600", ReceiveMessageWaitTimeSeconds="20")
        self.send("late")
        self.send("now", DelaySeconds=0)
        self.assertEqual(["now"], [m["Body"] for m in self.receive(VisibilityTimeout=0)])
        [again] = self.receive(AttributeNames=["ApproximateReceiveCount"])
        self.assertEqual({"ApproximateReceiveCount": "2"}, again["Attributes"])
        impatient = boto3.client("sqs", endpoint_url=URL, config=CONFIG.merge(Config(read_timeout=15)))
        self.assertEqual({"ResponseMetadata"}, set(impatient.receive_message(QueueUrl=self.url, WaitTimeSeconds=0)))

    def test_batches_keep_their_order(self):
        bodies = [str(n) for n in range(10)]
        self.create(".fifo", FifoQueue="true", ContentBasedDeduplication="true")
        sent = sqs.send_message_batch(
            QueueUrl=self.url, Entries=[{"Id": b, "MessageBody": b, "MessageGroupId": "g"} for b in bodies]
        )
        self.assertNotIn("Failed", sent)
        self.assertEqual(bodies, [entry["Id"] for entry in sent["Successful"]])
        self.settle()
        sqs.change_message_visibility_batch(
            QueueUrl=self.url,
            Entries=[{"Id": m["Body"], "ReceiptHandle": m["ReceiptHandle"], "VisibilityTimeout": 0} for m in self.receive()],
        )
        messages = self.receive()
        self.assertEqual(bodies, [m["Body"] for m in messages])
        entries = [{"Id": m["Body"], "ReceiptHandle": m["ReceiptHandle"]} for m in messages]
        entries[9]["ReceiptHandle"] = "nonsense"
        deleted = sqs.delete_message_batch(QueueUrl=self.url, Entries=entries)
        self.assertEqual(9, len(deleted["Successful"]))
        self.assertEqual(
            [("9", "ReceiptHandleIsInvalid", True)], [(f["Id"], f["Code"], f["SenderFault"]) for f in deleted["Failed"]]
        )


class Queues(unittest.TestCase):
    def test_protocol_is_query(self):
        self.assertIn("xml", sqs.list_queues()["ResponseMetadata"]["HTTPHeaders"]["content-type"])

    def test_caller_identity(self):
        identity = boto3.client("sts", endpoint_url=URL, config=CONFIG).get_caller_identity()
        self.assertEqual(os.environ["AWS_ACCESS_KEY_ID"], identity["UserId"])
        self.assertEqual(f"{URL}/{identity['Account']}/mine", sqs.create_queue(QueueName="mine")["QueueUrl"])

    def test_errors(self):
        with self.assertRaises(sqs.exceptions.QueueDoesNotExist) as caught:
            sqs.get_queue_url(QueueName="absent")
        self.assertEqual(400, caught.exception.response["ResponseMetadata"]["HTTPStatusCode"])
        wrong = boto3.client(
            "sqs", endpoint_url=URL, aws_access_key_id=os.environ["AWS_ACCESS_KEY_ID"], aws_secret_access_key="wrong"
        )
        with self.assertRaisesRegex(ClientError, "SignatureDoesNotMatch"):
            wrong.list_queues()

    def test_presigned_url(self):
        url = sqs.create_queue(QueueName="presigned")["QueueUrl"]
        signed = sqs.generate_presigned_url("send_message", {"QueueUrl": url, "MessageBody": "a b+é"}, HttpMethod="GET")
        urllib.request.urlopen(signed).close()
        self.assertEqual("a b+é", sqs.receive_message(QueueUrl=url)["Messages"][0]["Body"])

    def test_administration(self):
        resource = boto3.resource("sqs", endpoint_url=URL)
        dead = resource.create_queue(QueueName="admin-dead")
        policy = {"deadLetterTargetArn": dead.attributes["QueueArn"], "maxReceiveCount": 3}
        queue = resource.create_queue(QueueName="admin-source", tags={"a": "1", "b": "<2>"})
        queue.set_attributes(Attributes={"RedrivePolicy": json.dumps({**policy, "maxReceiveCount": "3"})})
        self.assertEqual(policy, json.loads(queue.attributes["RedrivePolicy"]))
        self.assertEqual([queue], list(dead.dead_letter_source_queues.all()))
        self.assertEqual([dead, queue], list(resource.queues.filter(QueueNamePrefix="admin-").page_size(1)))

        sqs.tag_queue(QueueUrl=queue.url, Tags={"c": "3"})
        sqs.untag_queue(QueueUrl=queue.url, TagKeys=["a"])
        self.assertEqual({"b": "<2>", "c": "3"}, sqs.list_queue_tags(QueueUrl=queue.url)["Tags"])
        queue.add_permission(Label="partner", AWSAccountIds=["111122223333"], Actions=["SendMessage"])
        self.assertEqual("partner", json.loads(queue.attributes["Policy"])["Statement"][0]["Sid"])
        queue.remove_permission(Label="partner")
        queue.send_message(MessageBody="x")
        queue.purge()
        self.assertEqual([], queue.receive_messages())
        queue.delete()
        self.assertEqual([dead], list(resource.queues.filter(QueueNamePrefix="admin-")))


def load_tests(loader, tests, _pattern):
    for tier in os.environ["TIERS"].split():
        tests.addTests(loader.loadTestsFromTestCase(type(tier, (Messages, unittest.TestCase), {"tier": tier})))
    return tests


unittest.main()
