terraform {
  required_version = ">= 1.8"
  required_providers {
    google = { source = "hashicorp/google", version = "~> 7.0" }
  }
}

locals {
  kubernetes_account = "qferry"
  every_backend      = { project = var.project, prefix = var.name }

  # `qferry validate --online` asks Resource Manager which permissions it has.
  services = concat(
    ["iam", "sqladmin"],
    var.pubsub ? ["pubsub", "cloudresourcemanager"] : [],
    tolist(local.firestore),
    tolist(local.spanner),
  )
}

resource "google_project_service" "used" {
  for_each           = toset(local.services)
  project            = var.project
  service            = "${each.key}.googleapis.com"
  disable_on_destroy = false
}

resource "google_service_account" "gateway" {
  project      = var.project
  account_id   = "${var.name}-gateway"
  display_name = "qferry gateway"
  depends_on   = [google_project_service.used]
}

resource "google_service_account_iam_member" "pods" {
  service_account_id = google_service_account.gateway.name
  role               = "roles/iam.workloadIdentityUser"
  member             = "serviceAccount:${var.project}.svc.id.goog[${var.kubernetes_namespace}/${local.kubernetes_account}]"
}

module "gateway" {
  source = "../gateway"
  routes = var.routes
  backends = merge(
    { for name in local.pubsub : name => merge(local.every_backend, { kind = "pubsub" }) },
    {
      for name, database in google_firestore_database.queues :
      name => merge(local.every_backend, { kind = "firestore", database = database.name })
    },
    {
      for name, database in google_spanner_database.queues :
      name => merge(local.every_backend, { kind = "spanner", instance = database.instance, database = database.name })
    },
  )
  chart_values = {
    serviceAccount = {
      name        = local.kubernetes_account
      annotations = { "iam.gke.io/gcp-service-account" = google_service_account.gateway.email }
    }
    secretFiles = { database-ca = { value = local.database_ca } }
  }
}
