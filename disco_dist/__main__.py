from disco_dist.cli.main import start

if __name__ == "__main__":
    start()
