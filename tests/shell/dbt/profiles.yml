shop:
  target: gbm
  outputs:
    gbm:
      type: postgres
      host: 127.0.0.1
      port: "{{ env_var('GBM_PORT') | int }}"
      user: ann
      password: "{{ env_var('GBM_PASSWORD') }}"
      dbname: gbm
      schema: analytics
      threads: 2
