# A sleeping machine installs no updates, so this Group wakes all its machines early on Sunday, for
# two hours.
apiVersion: infra.homecluster.dev/v2alpha1
kind: Group
metadata:
  name: builders
  namespace: homelab-autoscaler-system
spec:
  schedules:
    - cron: 0 3 * * SUN
      duration: 2h
      timeZone: Europe/Berlin
      minSize: 100 # a number above that of the slots wakes them all
    # This keeps one machine on during working hours.
    - cron: 0 8 * * MON-FRI
      duration: 10h
      timeZone: Europe/Berlin
      minSize: 1
