from sumbound.cli import main

raise SystemExit(main())
