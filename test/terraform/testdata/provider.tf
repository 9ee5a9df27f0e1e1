# Every configuration gets this file. One that needs other arguments gives them in a provider_override.tf.

variable "tierq_url" {
  type = string
}

provider "aws" {
  skip_credentials_validation = true
  skip_requesting_account_id  = true
  skip_metadata_api_check     = true
  max_retries                 = 1

  endpoints {
    iam = var.tierq_url
    kms = var.tierq_url
    sns = var.tierq_url
    sqs = var.tierq_url
    sts = var.tierq_url
  }
}
