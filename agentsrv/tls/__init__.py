"""TLS for the connections that agentsrv makes. Each that asks for it checks the certificate and the host's name."""
