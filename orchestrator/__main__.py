from orchestrator.cli.main import console

console()
