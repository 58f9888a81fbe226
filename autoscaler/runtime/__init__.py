"""The machinery under the controllers and servers: caches, queues, Events and logs."""
