# W(N) for OpenTofu: a resource for each statement of the script.
terraform {
  required_providers {
    # The name under which conda-forge's package installs it.
    postgresql = { source = "registry.terraform.io/hashicorp/postgresql" }
  }
}

variable "port" { type = number }
variable "password" { type = string }
variable "database" { type = string }
variable "tenants" { type = set(string) }

provider "postgresql" {
  host     = "127.0.0.1"
  port     = var.port
  username = "postgres"
  password = var.password
  sslmode  = "disable"
}

locals {
  privileges = [
    { user = "app", type = "table", privileges = ["SELECT", "INSERT", "UPDATE", "DELETE"] },
    { user = "app", type = "sequence", privileges = ["USAGE", "SELECT"] },
    { user = "reports", type = "table", privileges = ["SELECT"] },
    { user = "reports", type = "sequence", privileges = ["SELECT"] },
  ]
  grants = {
    for pair in setproduct(var.tenants, local.privileges) :
    "${pair[0]}_${pair[1].user}_${pair[1].type}" => merge(pair[1], { tenant = pair[0] })
  }
}

resource "postgresql_role" "login" {
  for_each = toset([for pair in setproduct(var.tenants, ["migrator", "app", "reports"]) : join("_", pair)])
  name     = each.key
  login    = true
  password = var.password
}

resource "postgresql_schema" "tenant" {
  for_each = var.tenants
  database = var.database
  name     = each.key
  owner    = postgresql_role.login["${each.key}_migrator"].name
}

resource "postgresql_grant" "app_usage" {
  for_each    = var.tenants
  database    = var.database
  schema      = postgresql_schema.tenant[each.key].name
  role        = postgresql_role.login["${each.key}_app"].name
  object_type = "schema"
  privileges  = ["USAGE"]
}

# Two grants on one schema at once fail with "tuple concurrently updated".
resource "postgresql_grant" "reports_usage" {
  for_each    = var.tenants
  database    = var.database
  schema      = postgresql_schema.tenant[each.key].name
  role        = postgresql_role.login["${each.key}_reports"].name
  object_type = "schema"
  privileges  = ["USAGE"]
  depends_on  = [postgresql_grant.app_usage]
}

resource "postgresql_grant" "existing" {
  for_each    = local.grants
  database    = var.database
  schema      = postgresql_schema.tenant[each.value.tenant].name
  role        = postgresql_role.login["${each.value.tenant}_${each.value.user}"].name
  object_type = each.value.type
  privileges  = each.value.privileges
}

resource "postgresql_default_privileges" "later" {
  for_each    = local.grants
  database    = var.database
  schema      = postgresql_schema.tenant[each.value.tenant].name
  owner       = postgresql_role.login["${each.value.tenant}_migrator"].name
  role        = postgresql_role.login["${each.value.tenant}_${each.value.user}"].name
  object_type = each.value.type
  privileges  = each.value.privileges
}
