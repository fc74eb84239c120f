from agentfn.cli import main

raise SystemExit(main())
