apiVersion: v2
name: issuer-discovery
description: The CA and certificate as the first releases of the chart rendered them
version: 0.1.0
