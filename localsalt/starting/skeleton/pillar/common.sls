greeting: Hello from localsalt
