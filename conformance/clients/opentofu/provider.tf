terraform {
  required_providers {
    # The address under which conda-forge packages the provider.
    aws = { source = "registry.terraform.io/hashicorp/aws" }
  }
}

variable "endpoint" { type = string }
variable "access_key" { type = string }
variable "secret_key" { type = string }
variable "prefix" { type = string }

provider "aws" {
  region                  = "us-east-1"
  access_key              = var.access_key
  secret_key              = var.secret_key
  skip_metadata_api_check = true

  endpoints {
    lambda = var.endpoint
    sns    = var.endpoint
    sqs    = var.endpoint
    sts    = var.endpoint
    iam    = var.endpoint
  }
}
