# A job for .gitlab-ci.yml. If it fails, its artifacts are a pack of each failed test.
test:
  script:
    - make
    - mkdir -p dumps && reverse record --on-failure --pack --timeout 3000 -o dumps/%e.%p -- make check
  artifacts:
    when: on_failure
    paths:
      - dumps/
    access: developer
    expire_in: 1 week
