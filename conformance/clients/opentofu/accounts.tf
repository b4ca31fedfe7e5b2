# A topic in one account and region, and its subscribed queue in another.

provider "aws" {
  alias                   = "shop"
  region                  = "us-east-1"
  access_key              = "shop"
  secret_key              = "shop-secret"
  skip_metadata_api_check = true

  endpoints {
    sns = var.endpoint
    sqs = var.endpoint
    sts = var.endpoint
    iam = var.endpoint
  }
}

provider "aws" {
  alias                   = "billing"
  region                  = "eu-west-1"
  access_key              = "billing"
  secret_key              = "billing-secret"
  skip_metadata_api_check = true

  endpoints {
    sns = var.endpoint
    sqs = var.endpoint
    sts = var.endpoint
    iam = var.endpoint
  }
}

resource "aws_sns_topic" "orders" {
  provider = aws.shop
  name     = "orders"
}

resource "aws_sqs_queue" "orders" {
  provider = aws.billing
  name     = "orders"
}

resource "aws_sqs_queue_policy" "from_shop" {
  provider  = aws.billing
  queue_url = aws_sqs_queue.orders.id
  policy = jsonencode({
    Version = "2012-10-17"
    Statement = [{
      Effect    = "Allow"
      Principal = { Service = "sns.amazonaws.com" }
      Action    = "sqs:SendMessage"
      Resource  = aws_sqs_queue.orders.arn
      Condition = { ArnEquals = { "aws:SourceArn" = aws_sns_topic.orders.arn } }
    }]
  })
}

resource "aws_sns_topic_subscription" "billing" {
  provider             = aws.shop
  topic_arn            = aws_sns_topic.orders.arn
  protocol             = "sqs"
  endpoint             = aws_sqs_queue.orders.arn
  raw_message_delivery = true
}
