"""A Celery application. "enqueue" puts tasks in a queue for each tier; "work" runs them.

Each task reports to the queue "results".
"""

import os
import sys
import time
from urllib.parse import urlsplit

import boto3
from celery import Celery

URL = os.environ["TIERQ_URL"]
TIERS = os.environ["TIERS"].split()

app = Celery("tasks", broker=f"sqs://{urlsplit(URL).netloc}")
app.conf.broker_transport_options = {"is_secure": False, "wait_time_seconds": 1, "polling_interval": 0.1}
app.conf.task_acks_late = True


def report(text):
    sqs = boto3.client("sqs", endpoint_url=URL)
    sqs.send_message(QueueUrl=sqs.get_queue_url(QueueName="results")["QueueUrl"], MessageBody=text)


@app.task
def add(tier, a, b):
    report(f"{tier}: {a} + {b} = {a + b}")


@app.task(bind=True)
def flaky(self, tier):
    if self.request.retries < 2:
        raise self.retry(countdown=0.5)
    report(f"{tier}: done after {self.request.retries} retries")


@app.task
def later(tier, due):
    report(f"{tier}: {'not early' if time.time() >= due else 'early'}")


def enqueue():
    # Celery calls CreateQueue for a queue that its listing lacked, as when a deployment made the queue a moment later.
    with app.connection_for_write() as connection:
        channel = connection.default_channel
        channel._queue_cache.clear()
        channel._update_queue_cache = lambda prefix: None
        channel.queue_declare(TIERS[0])
    for tier in TIERS:
        add.apply_async((tier, 2, 3), queue=tier)
        flaky.apply_async((tier,), queue=tier)
        later.apply_async((tier, time.time() + 4), countdown=4, queue=tier)


def work():
    app.worker_main(["worker", "--pool=solo", "--loglevel=info", "--queues", ",".join(TIERS)])


{"enqueue": enqueue, "work": work}[sys.argv[1]]()
