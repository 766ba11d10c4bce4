sources:
  officers:
    register: {path: "register*.csv", mapping: register.yml, schedule: "0 4 1 * *"}
