apiVersion: v2
name: grantd
description: Least-privilege tenants on PostgreSQL, MySQL, MariaDB and etcd, from Git
type: application
version: 0.1.0
appVersion: 0.1.0
keywords: [gitops, postgresql, mysql, etcd, multi-tenancy]
