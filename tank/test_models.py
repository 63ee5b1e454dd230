from shark.plugin.test_models import test_module as test_module
