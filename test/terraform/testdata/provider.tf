# Every configuration gets this file. One that needs other arguments gives them in a provider_override.tf.

variable "tierq_url" {
  type = string
}

provider "aws" {
  max_retries = 1

  endpoints {
    iam = var.tierq_url
    kms = var.tierq_url
    sns = var.tierq_url
    sqs = var.tierq_url
    sts = var.tierq_url
  }
}
