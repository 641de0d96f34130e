name: shop
profile: shop
version: "1.0"
flags:
  send_anonymous_usage_stats: false
