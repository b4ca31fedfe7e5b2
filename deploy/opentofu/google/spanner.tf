# qferry makes its own tables, so Spanner needs an empty database and rights.

locals {
  spanner = toset(var.spanner ? ["spanner"] : [])
}

resource "google_spanner_instance" "main" {
  for_each         = local.spanner
  project          = var.project
  name             = var.name
  display_name     = "${var.name} queues"
  config           = "regional-${var.region}"
  processing_units = var.spanner_processing_units
  depends_on       = [google_project_service.used]
}

resource "google_spanner_database" "queues" {
  for_each         = local.spanner
  project          = var.project
  instance         = google_spanner_instance.main[each.key].name
  name             = "queues"
  database_dialect = "GOOGLE_STANDARD_SQL"
}

resource "google_spanner_database_iam_member" "queues" {
  for_each = local.spanner
  project  = var.project
  instance = google_spanner_instance.main[each.key].name
  database = google_spanner_database.queues[each.key].name
  role     = "roles/spanner.databaseUser"
  member   = "serviceAccount:${google_service_account.gateway.email}"
}
