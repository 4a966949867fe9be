from cbir_faiss.cli import main

main()
