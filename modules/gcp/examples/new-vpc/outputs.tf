output "root_certificate" {
  description = "The plane's root, in PEM."
  value       = module.plane.root_certificate
}

output "login_command" {
  description = "Prints the SDKs' environment."
  value       = module.plane.login_command
}

output "bucket" {
  description = "The data bucket."
  value       = module.plane.bucket
}

output "dns_records" {
  description = "The public records that the plane needs."
  value       = module.plane.dns_records
}
