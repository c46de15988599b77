import cv2
import pytest

needs_opencv_4 = pytest.mark.skipif(
    not hasattr(cv2.dnn, "readNetFromCaffe"), reason="OpenCV 5 cannot read Caffe's files"
)
