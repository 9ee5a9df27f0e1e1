# The test creates these queues, so that the subscriptions need not wait for the provider to.
data "aws_sqs_queue" "all" {
  for_each = toset(["audit", "europe", "large", "failed", "ledger.fifo"])
  name     = each.key
}

resource "aws_sns_topic" "orders" {
  name         = "orders"
  display_name = "Orders"
  tags         = { team = "shop" }
}

resource "aws_sns_topic_policy" "orders" {
  arn = aws_sns_topic.orders.arn
  policy = jsonencode({
    Version = "2012-10-17"
    Statement = [{
      Effect    = "Allow"
      Principal = { Service = "s3.amazonaws.com" }
      Action    = "SNS:Publish"
      Resource  = aws_sns_topic.orders.arn
      }, {
      Effect    = "Deny"
      Principal = "*"
      Action    = "SNS:Publish"
      Resource  = aws_sns_topic.orders.arn
      Condition = { Bool = { "aws:SecureTransport" = "false" } }
    }]
  })
}

resource "aws_sns_topic_subscription" "audit" {
  topic_arn      = aws_sns_topic.orders.arn
  protocol       = "sqs"
  endpoint       = data.aws_sqs_queue.all["audit"].arn
  redrive_policy = jsonencode({ deadLetterTargetArn = data.aws_sqs_queue.all["failed"].arn })
}

resource "aws_sns_topic_subscription" "europe" {
  topic_arn            = aws_sns_topic.orders.arn
  protocol             = "sqs"
  endpoint             = data.aws_sqs_queue.all["europe"].arn
  raw_message_delivery = true
  filter_policy        = jsonencode({ region = [{ prefix = "eu-" }] })
}

resource "aws_sns_topic_subscription" "large" {
  topic_arn            = aws_sns_topic.orders.arn
  protocol             = "sqs"
  endpoint             = data.aws_sqs_queue.all["large"].arn
  raw_message_delivery = true
  filter_policy_scope  = "MessageBody"
  filter_policy        = jsonencode({ order = { total = [{ numeric = [">=", 100] }] } })
}

resource "aws_sns_topic" "payments" {
  name                        = "payments.fifo"
  fifo_topic                  = true
  content_based_deduplication = true
}

resource "aws_sns_topic_subscription" "ledger" {
  topic_arn = aws_sns_topic.payments.arn
  protocol  = "sqs"
  endpoint  = data.aws_sqs_queue.all["ledger.fifo"].arn
}
