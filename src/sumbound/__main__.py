from sumbound.cli import console

raise SystemExit(console())
