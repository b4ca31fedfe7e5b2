variable "changed" { default = false }

resource "aws_sqs_queue" "uploads" {
  name = "${var.prefix}uploads"
}

resource "aws_lambda_event_source_mapping" "resize" {
  event_source_arn                   = aws_sqs_queue.uploads.arn
  function_name                      = "resize"
  enabled                            = !var.changed
  batch_size                         = var.changed ? 10 : 100
  maximum_batching_window_in_seconds = var.changed ? 0 : 5
  function_response_types            = var.changed ? [] : ["ReportBatchItemFailures"]
  tags                               = { team = var.changed ? "video" : "images" }

  dynamic "scaling_config" {
    for_each = var.changed ? [] : [20]
    content {
      maximum_concurrency = scaling_config.value
    }
  }

  dynamic "filter_criteria" {
    for_each = var.changed ? [] : ["image"]
    content {
      filter {
        pattern = jsonencode({ body = { kind = [filter_criteria.value] } })
      }
    }
  }
}
