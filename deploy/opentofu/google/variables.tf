variable "project" {
  description = "The id of the project, which also has the GKE cluster."
  type        = string
}

variable "region" {
  description = "The databases' region."
  type        = string
}

variable "network" {
  description = "The id of the cluster's VPC network. It must have private services access."
  type        = string
}

variable "name" {
  description = "Starts the name of each resource."
  type        = string
  default     = "qferry"

  validation {
    condition     = can(regex("^[a-z][a-z0-9]{2,19}$", var.name))
    error_message = "Must be a letter and 2 to 19 more of a-z and 0-9."
  }
}

variable "database_tier" {
  description = "The Cloud SQL machine type."
  type        = string
  default     = "db-custom-2-7680"
}

variable "pubsub" {
  description = "Adds the backend `pubsub`, and the rights that it needs."
  type        = bool
  default     = false
}

variable "firestore" {
  description = "Adds the backend `firestore`: a database, its indexes, and the rights to it."
  type        = bool
  default     = false
}

variable "spanner" {
  description = "Adds the backend `spanner`: a regional instance, a database, and the rights to it."
  type        = bool
  default     = false
}

variable "spanner_processing_units" {
  description = "The Spanner instance's capacity. 1,000 make a node."
  type        = number
  default     = 100
}

variable "database_password" {
  description = "The password of the PostgreSQL login `qferry`. It is kept in the state."
  type        = string
  sensitive   = true
}

variable "kubernetes_namespace" {
  description = "Where the gateway runs."
  type        = string
  default     = "qferry"
}

variable "routes" {
  description = "Routes to the backends `pubsub`, `firestore` and `spanner`. Every other queue goes to PostgreSQL."
  type = list(object({
    match    = string
    backend  = string
    profile  = optional(string)
    tolerate = optional(list(string))
  }))
  default = []
}
