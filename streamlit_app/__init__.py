"""The search page. It installs as `cbir_faiss.page`, so its modules import each other relatively."""
