# The provider waits 25 seconds after it creates a queue or sets its policy, and longer after it deletes a queue.
# Nothing here depends on a new queue, so all those waits overlap.

data "aws_caller_identity" "current" {}
data "aws_partition" "current" {}
data "aws_region" "current" {}

locals {
  queue_arns = "arn:${data.aws_partition.current.partition}:sqs:${data.aws_region.current.region}:${data.aws_caller_identity.current.account_id}"
}

data "aws_iam_policy_document" "tls_only" {
  for_each = toset(["jobs", "jobs.fifo", "audit"])

  statement {
    sid       = "DenyInsecureTransport"
    effect    = "Deny"
    actions   = ["sqs:*"]
    resources = ["${local.queue_arns}:${each.key}"]
    principals {
      type        = "AWS"
      identifiers = ["*"]
    }
    condition {
      test     = "Bool"
      variable = "aws:SecureTransport"
      values   = ["false"]
    }
  }

  statement {
    sid       = "Account"
    actions   = ["sqs:SendMessage", "sqs:ReceiveMessage"]
    resources = ["${local.queue_arns}:${each.key}"]
    principals {
      type        = "AWS"
      identifiers = [data.aws_caller_identity.current.arn]
    }
  }
}

resource "aws_sqs_queue" "jobs" {
  for_each = { "jobs" = false, "jobs.fifo" = true }

  name                        = each.key
  fifo_queue                  = each.value
  content_based_deduplication = each.value ? true : null
  sqs_managed_sse_enabled     = true
  policy                      = data.aws_iam_policy_document.tls_only[each.key].json
  tags                        = { team = "shop" }

  lifecycle {
    postcondition {
      condition     = self.arn == "${local.queue_arns}:${each.key}"
      error_message = "The queue is not in the caller's account."
    }
  }
}

# This is how terraform-aws-modules/sqs attaches a policy.
resource "aws_sqs_queue_policy" "audit" {
  queue_url = data.aws_sqs_queue.all["audit"].url
  policy    = data.aws_iam_policy_document.tls_only["audit"].json
}
