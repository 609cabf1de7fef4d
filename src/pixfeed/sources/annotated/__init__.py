"""Images with objects or masks, in the layouts of COCO, Pascal VOC, YOLO and DOTA."""
