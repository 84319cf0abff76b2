"""The experiments of the two papers, which `sumbound reproduce` redraws."""
