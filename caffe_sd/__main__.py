from caffe_sd.cli.main import run

run()
