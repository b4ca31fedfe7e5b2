# The provider checks the arguments, and is never configured: nothing here reaches a cloud.
mock_provider "google" {
  mock_resource "google_service_account" {
    defaults = {
      email = "qferry-gateway@acme-prod.iam.gserviceaccount.com"
      name  = "projects/acme-prod/serviceAccounts/qferry-gateway@acme-prod.iam.gserviceaccount.com"
    }
  }

  mock_resource "google_sql_database_instance" {
    defaults = {
      private_ip_address = "192.0.2.1"
      server_ca_cert = [
        { cert = "authority", common_name = "", create_time = "", expiration_time = "", sha1_fingerprint = "" },
      ]
    }
  }
}

variables {
  project           = "acme-prod"
  region            = "europe-west1"
  network           = "projects/acme-prod/global/networks/main"
  database_password = "p@ss w/rd+"
}

run "postgres_alone" {
  assert {
    condition     = length(google_project_iam_member.queues) + length(google_project_iam_member.dead_letters) == 0
    error_message = "Without Pub/Sub, nobody needs a right on the project."
  }
}

run "every_backend" {
  variables {
    pubsub    = true
    firestore = true
    spanner   = true
    routes = [
      { match = "events-*", backend = "pubsub", tolerate = ["estimated-counts"] },
      { match = "jobs-*", backend = "firestore" },
      { match = "*.fifo", backend = "spanner" },
    ]
  }

  assert {
    condition     = google_service_account_iam_member.pods.member == "serviceAccount:acme-prod.svc.id.goog[qferry/qferry]"
    error_message = "Only the gateway's pods may take its identity."
  }

  assert {
    condition     = endswith(google_project_iam_member.firestore["firestore"].condition[0].expression, "/databases/qferry-queues\"")
    error_message = "The right to Firestore must hold for qferry's database alone."
  }
}
