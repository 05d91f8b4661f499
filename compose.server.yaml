# For a server: HTTPS on ports 80 and 443, and a restart after a reboot. See DEPLOY.md.

services:
  web:
    restart: unless-stopped
    command: [--behind-caddy, --restarted-by-engine]
    environment:
      TTYD_PORT: "443"

  checkpoints:
    restart: unless-stopped

  caddy:
    restart: unless-stopped
    environment:
      CADDY_HOSTNAME: ${CADDY_HOSTNAME:?a server needs a name or an address; set it in .env}
    # IPv4 only: Docker proxies IPv6 clients from one address, so one lockout would block them all.
    ports: !override ["0.0.0.0:80:7680", "0.0.0.0:443:7681"]
