"""Why a case is wrong or slow: layers, analyze, tune and bisect."""
