"""CasADi expressions and the Riccati step as vector machine code. Knows no robot."""
