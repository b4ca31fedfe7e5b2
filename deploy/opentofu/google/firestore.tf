# A database for qferry alone, with the indexes that its queries need.

locals {
  firestore            = toset(var.firestore ? ["firestore"] : [])
  firestore_collection = "${var.name}_documents"
  firestore_indexes = {
    by_sequence   = ["lane", "sequence"]
    by_due        = ["list", "due", "sent", "claimed"]
    by_sent       = ["list", "sent"]
    by_hold       = ["list", "held_until"]
    by_expiry     = ["collection", "expires"]
    by_generation = ["collection", "generation"]
  }
}

resource "google_firestore_database" "queues" {
  for_each                = local.firestore
  project                 = var.project
  name                    = "${var.name}-queues"
  location_id             = var.region
  type                    = "FIRESTORE_NATIVE"
  delete_protection_state = "DELETE_PROTECTION_ENABLED"
  depends_on              = [google_project_service.used]
}

resource "google_firestore_index" "queues" {
  for_each   = { for name, fields in local.firestore_indexes : name => fields if var.firestore }
  project    = var.project
  database   = google_firestore_database.queues["firestore"].name
  collection = local.firestore_collection

  dynamic "fields" {
    for_each = each.value
    content {
      field_path = fields.value
      order      = "ASCENDING"
    }
  }
}

# An automatic index on a time would limit the collection to about 500 writes a second.
resource "google_firestore_field" "no_automatic_indexes" {
  for_each   = local.firestore
  project    = var.project
  database   = google_firestore_database.queues[each.key].name
  collection = local.firestore_collection
  field      = "*"

  index_config {}
}

resource "google_project_iam_member" "firestore" {
  for_each = local.firestore
  project  = var.project
  role     = "roles/datastore.user"
  member   = "serviceAccount:${google_service_account.gateway.email}"

  condition {
    title      = "qferry's database"
    expression = "resource.name == \"projects/${var.project}/databases/${google_firestore_database.queues[each.key].name}\""
  }
}
